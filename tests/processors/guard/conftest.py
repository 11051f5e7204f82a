import pytest

from support.guard import TOKEN, WordEngine, serving


def need_model(name):
    from turnprint_processors.guard.encoder import model_file

    try:
        for file in ("config.json", "tokenizer.json", "model.safetensors"):
            model_file(name, file)
    except Exception as error:
        pytest.skip(f"cannot download {name}: {error}")


@pytest.fixture(scope="session")
def builtin():
    from turnprint_processors.guard.engines import open_engine
    from turnprint_processors.guard.network import BASE_MODEL
    from turnprint_schemas.settings.guard import GuardSettings

    need_model(BASE_MODEL)
    return open_engine(GuardSettings())


@pytest.fixture(scope="session")
def embedders():
    from turnprint_processors.guard.embedder import MODEL
    from turnprint_processors.guard.role_matcher import ENGLISH_MODEL

    need_model(MODEL)
    need_model(ENGLISH_MODEL)


@pytest.fixture
def words(monkeypatch):
    """A WordEngine, which TaskGuard and Router get in place of a local model."""
    from turnprint_processors.guard import engines

    engine = WordEngine()
    monkeypatch.setattr(engines, "_loaded", {})
    monkeypatch.setattr(engines, "_load", lambda kind, settings: engine)
    return engine


@pytest.fixture
def server(words):
    from turnprint_processors.guard.server import create_app

    with serving(create_app(words, TOKEN, token_budget=1000)) as url:
        yield url

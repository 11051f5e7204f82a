import json
import random
import re
import string

import pytest
from hypothesis import given
from hypothesis import strategies as st

from turnprint.masking import Masker, masked_kinds

mask = Masker().mask


def made_up(length, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(length).choices(alphabet, k=length - 1)) + "7"


def pem(body, last_line=True):
    first = "-----BEGIN RSA PRIVATE" + " KEY-----\n"
    return first + body + ("\n-----END RSA PRIVATE KEY-----" if last_line else "")


# The kind, a text with a place for the secret, and the secret.
SECRETS = [
    ("api_key", "{}", "sk-proj-" + made_up(48)),
    ("api_key", "{}", "sk-ant-api03-" + made_up(90)),
    ("api_key", "{}", "sk-" + made_up(48)),
    ("api_key", "{}", "AKIA" + made_up(16).upper()),
    ("api_key", "{}", "AIza" + made_up(35)),
    ("api_key", "{}", "sk_live_" + made_up(24)),
    ("api_key", "aws_secret_access_key = {}", made_up(20) + "/" + made_up(19)),
    ("api_key", 'api_key: "{}"', made_up(32, "0123456789abcdef")),
    ("api_key", "X-Api-Key: {}", made_up(32)),
    ("api_key", "my API key is {}", made_up(32)),
    ("api_key", "client_secret={}&grant_type=code", made_up(30)),
    ("api_key", "AccountName=a;AccountKey={};", made_up(86) + "=="),
    ("token", "{}", "ghp_" + made_up(36)),
    ("token", "{}", "github_pat_" + made_up(60)),
    ("token", "{}", "xoxb-1234567890-" + made_up(24)),
    ("token", "{}", "hf_" + made_up(34)),
    ("token", "{}", f"eyJ{made_up(30)}.eyJ{made_up(50)}.{made_up(43)}"),
    ("token", "curl -H 'Authorization: Bearer {}'", made_up(24)),
    ("token", "Authorization: Basic {}", "dXNlcjpwYXNz"),
    ("token", "https://example.com/a?access_token={}&b=1", made_up(24)),
    ("token", "https://example.com/a?X-Amz-Signature={}", made_up(64, "0123456789abcdef")),
    ("private_key", pem("{}"), made_up(64) + "\n" + made_up(30) + "=="),
    ("private_key", pem("{}", last_line=False), made_up(64) + "\n" + made_up(64)),
    ("password", "postgresql+asyncpg://app:{}@db:5432/app", "hunter2"),
    ("password", "mongodb://app:{}@db/app", "p@ss/w0rd#!"),
    ("password", "redis://:{}@cache", "letmein"),
    ("password", "amqp://app:{}@queue", "$ecr3t"),
    ("password", "Server=db;User Id=sa;Password={};", "letmein"),
    ("password", "Server=db;Password={};", "MyPassword"),
    ("password", "Driver=x;Uid=sa;Pwd={};", "Zebra99"),
    ("password", "host=db user=app password={}", "hunter2"),
    ("password", "DB_PASSWORD={}", "correct-horse"),
    ("password", '{{"password": "{}"}}', "correct horse battery"),
    ("password", '{{"password": "{}"}}', "$uper$ecret1"),
    ("password", "password: {}", "hunter2"),
    ("password", "my password is {}", "Tr0ub4dor"),
    ("password", "password='{}'", "pässwörd"),
    ("card", "{}", "4111111111111111"),
    ("card", "{}", "4111 1111 1111 1111"),
    ("card", "{}", "4111\u00a01111\u00a01111\u00a01111"),
    ("card", "order 2024 {} 12/29", "5500-0000-0000-0004"),
    ("card", "{}.", "3782 822463 10005"),
]
INNOCENT = [
    "The password is required, and the token is valid for a day.",
    "def login(user, password: str, token: Optional[str] = None):",
    "connect(password=password, api_key=settings.api_key, token=os.environ['TOKEN'])",
    "password = getpass()",
    '{"password": {"type": "string"}, "max_tokens": 4096, "key": "a1b2c3d4e5f6a1b2c3d4"}',
    '{"password": "", "user": "ann"}',
    '{"next_page_token": "CiAKGjBpNDd2Nmp2Zml2cXRwYjBpOXA"}',
    "postgres://app:${DB_PASSWORD}@db/app and PASSWORD=$DB_PASSWORD",
    "see https://example.com:8080/users/ann@example.com or ssh://git@example.com",
    "task-force-for-the-reduction-of-paperwork and sk-learn-style-estimator-class",
    "at 1700000000000 ms, order 4111111111111112, score 0.4111111111111111",
    "commit 4111111111111111abcdef0123456789abcdef01 and 550e8400-e29b-41d4-a716-446655440000",
    "reset your password: https://example.com/reset",
    "PWD=/home/ann",
    "the bearer instruments of the bank",
    "-----BEGIN PUBLIC KEY-----\n" + made_up(64),
]


@pytest.mark.parametrize(("kind", "template", "secret"), SECRETS)
@pytest.mark.parametrize("layers_of_json", [0, 1, 2])
def test_a_secret_is_masked_and_its_surroundings_are_kept(kind, template, secret, layers_of_json):
    text = f"Grüße 世界\n{template.format(secret)}\nThe end."
    for _ in range(layers_of_json):
        text = json.dumps({"argument": text}, ensure_ascii=False)
    masked = mask(text)
    assert mask(masked) is masked
    for _ in range(layers_of_json):
        masked = json.loads(masked)["argument"]

    assert masked_kinds(masked) == [kind]
    assert not any(piece in masked for piece in secret.split() if len(piece) > 3)
    assert masked.startswith("Grüße 世界\n") and masked.endswith("\nThe end.")


@pytest.mark.parametrize("text", INNOCENT)
def test_what_only_resembles_a_secret_is_kept(text):
    assert mask(text) is text
    assert mask(json.dumps(text)) == json.dumps(text)


def test_only_a_secret_too_long_to_guess_keeps_a_digest():
    assert mask("4111111111111111 password=" + made_up(40)) == "[masked:card] password=[masked:password]"
    one, other = mask("sk-" + made_up(48)), mask("sk-" + made_up(49))
    assert re.fullmatch(r"\[masked:api_key:[0-9a-f]{6}\]", one) and one != other


def test_users_add_patterns_and_functions():
    masker = Masker([r"EMP-\d+", re.compile("mask|card"), lambda text: text.replace("Ann", "someone")])
    masked = masker.mask("Ann, EMP-12, 4111111111111111")

    assert masked == "someone, [masked:custom], [masked:card]"
    assert masker.mask(masked) is masked


PIECES = [template.format(secret) for _, template, secret in SECRETS] + INNOCENT


@given(st.lists(st.sampled_from(PIECES) | st.text(max_size=8)))
def test_masking_twice_changes_nothing(pieces):
    masked = mask("\n".join(pieces))
    assert mask(masked) == masked


@pytest.mark.parametrize(
    "unit",
    [
        "a",
        "1",
        "1111 ",
        "eyJ-",
        "sk-",
        "://a:",
        "://a:@",
        "password=",
        'key="',
        "key=",
        "token=a",
        "\\",
        pem("", False),
    ],
)
@pytest.mark.timeout(60)
def test_a_long_repetitive_text_does_not_hang(unit):
    assert mask(unit * (200_000 // len(unit)) + "\n@ sk-" + made_up(48)).endswith("]")

"""What can be known of the Compose deployment without a Docker engine."""

import argparse
import importlib
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

INFRA = Path(__file__).parents[2] / "infra"
TEXT = (INFRA / "compose.yaml").read_text()
SERVICES = yaml.safe_load(TEXT)["services"]
ROLES = {name: service for name, service in SERVICES.items() if "build" in service}


def test_ports_open_on_loopback_and_secrets_have_no_default():
    for service in SERVICES.values():
        for port in service.get("ports", []):
            assert re.match(r"\$\{\w+:-127\.0\.0\.1\}:", port)
    assert set(re.findall(r"\$\{\w*(?:PASSWORD|TOKEN)(..)", TEXT)) == {":?"}


@pytest.mark.parametrize("name", ROLES)
def test_each_role_has_the_options_and_settings_that_it_is_given(name):
    command, *options = ROLES[name]["command"]
    parser = argparse.ArgumentParser()
    importlib.import_module(f"turnprint_infra.cli.{command}").configure(parser)
    parser.parse_args(options)
    declared = "".join(path.read_text() for path in (INFRA.parent / "schemas").glob("*/settings/*.py"))
    for variable in ROLES[name]["environment"]:
        assert f"    {variable.removeprefix('TURNPRINT_').lower()}: " in declared


def test_clickhouse_reads_the_analyst_as_a_user_who_can_only_select(tmp_path):
    users = (INFRA / "clickhouse" / "users.xml").read_text()
    users = users.replace("</profiles>", "<default/></profiles>").replace(
        "</users>", "<default><password/><access_management>1</access_management></default></users>"
    )
    (tmp_path / "users.xml").write_text(users)
    server = (INFRA / "clickhouse" / "server.xml").read_text()
    (tmp_path / "config.xml").write_text(server.replace("</click", "<users_config>users.xml</users_config></click"))
    source = "import chdb; print(chdb.connect(':memory:?config-file=config.xml').query('SHOW GRANTS FOR analyst'))"
    environment = {**os.environ, "ANALYST_PASSWORD": "secret"}
    shown = subprocess.check_output([sys.executable, "-c", source], cwd=tmp_path, env=environment, text=True)
    assert shown.strip() == '"GRANT SELECT ON turnprint.* TO analyst"'

import subprocess
import sys

from typer.testing import CliRunner

import lanewise as lw
from lanewise.cli import app


def test_info_shows_the_target_the_devices_and_the_cache() -> None:
    result = CliRunner().invoke(app, ["info"])
    system = lw.system_info()
    assert result.exit_code == 0
    assert system.target in result.output
    assert all(device in result.output for device in lw.devices())
    assert str(system.cache_dir) in result.output


def test_the_package_runs_as_a_module() -> None:
    output = subprocess.check_output([sys.executable, "-m", "lanewise", "info"], text=True)
    assert lw.__version__ in output

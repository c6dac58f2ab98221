import os
import subprocess
import sys

import pytest


@pytest.fixture
def start(tmp_path, tmp_path_factory):
    """Starts the real command line in `tmp_path`. It must leave nothing in its temporary folder."""
    scratch, cache = tmp_path_factory.mktemp("scratch"), tmp_path_factory.mktemp("cache")

    def started(*words, environment=(), **options):
        variables = {**os.environ, "TMPDIR": str(scratch), "XDG_CACHE_HOME": str(cache), **dict(environment)}
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, **options}
        command = [sys.executable, "-m", "modeldbg", *map(str, words)]
        processes.append(subprocess.Popen(command, cwd=tmp_path, env=variables, **options))
        return processes[-1]

    started.scratch, processes = scratch, []
    yield started
    for process in processes:
        process.kill()
    assert not list(scratch.iterdir())


@pytest.fixture
def refusal(start):
    """The one line of a command that must end as bad input does."""

    def refused(*words, **options):
        process = start(*words, **options)
        (line,) = process.communicate(timeout=120)[1].splitlines()
        assert process.returncode == 2 and line.startswith("error: ") and "a bug in" not in line, line
        return line

    return refused

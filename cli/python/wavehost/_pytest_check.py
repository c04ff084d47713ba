"""Fails the test during which the checker finds something."""

import json
import os
import subprocess
from collections.abc import Generator
from typing import Any

import pytest

from ._installation import command


class Checker:
    def __init__(self, config: pytest.Config) -> None:
        # In a session of its own it outlives Ctrl-C, and ends with its input.
        self.reporter = subprocess.Popen(
            [command(), "check-in-parts"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            start_new_session=True,
        )
        config.add_cleanup(self.close)
        os.environ.update(self.ask())

    def close(self) -> None:
        # A child that a test has forked may hold the pipe open.
        self.reporter.communicate(b"end\n")

    def ask(self) -> Any:
        assert self.reporter.stdin and self.reporter.stdout
        self.reporter.stdin.write(b"\n")
        self.reporter.stdin.flush()
        return json.loads(self.reporter.stdout.readline())

    def watch(self) -> Generator[None, None, None]:
        try:
            yield
        except (Exception, pytest.fail.Exception, pytest.skip.Exception):
            self.fail_on_findings()
            raise
        self.fail_on_findings()

    def fail_on_findings(self) -> None:
        if report := self.ask():
            pytest.fail(report, pytrace=False)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self) -> Generator[None, None, None]:
        yield from self.watch()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_call(self) -> Generator[None, None, None]:
        yield from self.watch()

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        yield from self.watch()

"""What the server that forks the tests' commands loads first. Each command would take seconds over it."""

import pytest  # noqa: F401

import fxlab.cli
import fxlab.run.campaign
import fxlab.watching.session  # noqa: F401
from fxlab.judge.devices import start_autograd
from fxlab.run.sandbox import export_once

start_autograd()
export_once("cpu", goes_on=True)

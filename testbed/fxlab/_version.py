"""The release. It is kept here so that a checkout runs without being installed."""

VERSION = "0.1.0"

"""Module to graph, one route per IR."""

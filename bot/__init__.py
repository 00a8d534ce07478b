"""Rulekeeper. This package is an application and offers no Python API."""

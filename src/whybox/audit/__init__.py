"""Checks that judge one model version against another."""

"""Compares finished runs: grouping, statistics, tables, figures and an HTML page."""

"""Generators of the CRD, the reference pages and the dashboards."""

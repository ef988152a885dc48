"""Runs the DFlashMonitors: follows the resources, lists and scrapes their pods, and writes their status."""

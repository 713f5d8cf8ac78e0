"""Campaigns: search generated scenarios, shrink what fails, and write it down."""

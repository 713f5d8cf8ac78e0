"""The files that users keep: baselines, scenario files, settings and reports, as data."""

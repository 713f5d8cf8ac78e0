"""The folder that `audit` puts first on a job's PYTHONPATH."""

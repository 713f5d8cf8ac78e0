"""The laws of `audit`: a job's records in, bugs and notes out.

`job.py` is the record as the laws see it, and `verdict.py` lists the laws.
"""

"""Several estimators of one job as one."""

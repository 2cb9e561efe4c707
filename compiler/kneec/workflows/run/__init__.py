"""Running a plan on this machine, and the tasks other than submitting."""

"""Lets a job that was killed go on, with each batch written exactly once."""

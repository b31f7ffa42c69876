"""Recurring problems and current outages, found by clustering the stored vectors."""

lazy from ticketsearch.trends.outages import Outage, find_matching_outage, find_outages
lazy from ticketsearch.trends.problems import Fix, RecurringProblem, find_problems

__all__ = ["Fix", "Outage", "RecurringProblem", "find_matching_outage", "find_outages", "find_problems"]

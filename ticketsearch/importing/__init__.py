"""Import helpdesk exports: CSV, TSV, spreadsheets, JSON, JSON Lines and XML."""

lazy from ticketsearch.importing.importer import ImportResult, Listener, import_files
lazy from ticketsearch.importing.options import ImportOptions
lazy from ticketsearch.text.records import BadRow

__all__ = ["BadRow", "ImportOptions", "ImportResult", "Listener", "import_files"]

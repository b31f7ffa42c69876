"""Text processing that needs no database: markup, dates, decoding and escaping."""

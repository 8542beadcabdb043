"""SQLite: sessions, their log, and the ledger."""

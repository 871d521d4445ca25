"""The table's file formats: CSV, JSON Lines and Parquet."""

"""Airflow DAGs made from the stage graph."""

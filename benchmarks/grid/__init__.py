"""Model families by costs by kinds of rule by verbs, on four tables: where the cliffs are."""

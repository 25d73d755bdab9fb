"""DEAR (Pawelczyk, Tiyavorabun and Kasneci): direct actions, and the changes that follow them."""

"""Explain one refusal: its reasons, the other ways out, and the rules that block them."""

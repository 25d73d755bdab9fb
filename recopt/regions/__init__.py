"""Proofs about every possible applicant in a region, by branch and bound over boxes of them.

`cover` shows that everyone in a box has recourse, and `refute` that nobody has. Each either ends
in a proof or raises `Undecided`, which says whom to ask `solve` about and where to split the box.
"""

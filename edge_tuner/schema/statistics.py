"""What 95% intervals of small samples need."""

# Student's t for a two-sided 95% interval, by degrees of freedom.
_T = {2: 4.303, 3: 3.182, 4: 2.776, 5: 2.571, 6: 2.447, 7: 2.365, 8: 2.306, 9: 2.262, 14: 2.145, 29: 2.045}


def student_t(freedoms: int) -> float:
    """Returns how many standard errors a 95% interval reaches. Fewer than two freedoms count as two."""
    return _T[max(degrees for degrees in _T if degrees <= max(2, freedoms))]

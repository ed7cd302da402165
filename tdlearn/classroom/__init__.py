"""Grades a class's worksheets with nbgrader's executor. `docs/grading.md` is the reference.

Every grading kernel imports `in_kernel` from here, so this file imports nothing.
"""

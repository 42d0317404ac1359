"""Tries the Windows installer under Wine."""

"""The worker that stays on a device while its clients come and go."""

"""How the run controller keeps up with a worker, on this machine or across a link."""

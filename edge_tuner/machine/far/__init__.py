"""A machine at the other end of a link: what both ends say, and how the link is kept up."""

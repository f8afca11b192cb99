"""The Wishart, inverse Wishart and Student-t distributions."""

"""PSL-KGI and the IterefinE loop."""

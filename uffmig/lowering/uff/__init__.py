"""The source graph as UFF: write each op, bind the ports, then fit the nodes to the old parser."""

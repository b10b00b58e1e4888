"""Find anomalous attribute values: outliers, wrong datatypes and violated orders."""

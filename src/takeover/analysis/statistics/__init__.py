"""Mixed models, correlations, agreement and power, as functions of tables."""

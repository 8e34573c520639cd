"""scikit-learn estimators. They take arrays and know no model."""

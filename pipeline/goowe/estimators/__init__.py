"""The learners as Python objects: plain ones, River classifiers and scikit-learn estimators."""

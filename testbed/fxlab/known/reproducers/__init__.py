"""One torch-only script a known finding. Each fails by assertion while the installed torch has the defect."""

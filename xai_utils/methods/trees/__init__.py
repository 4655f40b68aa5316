"""Exact Shapley values of tree models.

A reader (`sklearn_trees`, `xgboost_trees`, `lightgbm_trees`, `catboost_trees`) turns a model into
plain `Tree`s. `engines` hands each tree to shap or to woodelf, whichever is faster for it. `method`
joins the two to the game, and checks the sum.
"""

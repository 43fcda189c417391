"""A model's terms in torch, in scaled units: polynomials and expressions, the π-net and the MLP."""

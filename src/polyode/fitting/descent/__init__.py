"""First-order training of any network: objectives, their flows, and Adam."""

"""fastrl beside rejax, gymnax, Stable-Baselines3 and sb3-contrib: `tox -e old-jax,peers`."""

"""The experiments of Karczewski, Souza and Garg (ICML 2024)."""

"""The paper's way of making a challenge set: choose passages, write questions by a guideline, and check them."""

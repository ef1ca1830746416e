"""`python -m lightdermo_tf.train`: `pocketderm train`, with this paper's recipe as the default."""

from lightdermo_tf.paper import PAPER
from pocketderm.verbs.train import main_for

if __name__ == "__main__":
    main_for(PAPER)

"""`python -m apnet_tf.train`: `pocketderm train`, with this paper's recipe as the default."""

from apnet_tf.paper import PAPER
from pocketderm.verbs.train import main_for

if __name__ == "__main__":
    main_for(PAPER)

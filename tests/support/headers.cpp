// Gives the precompiled header, which every suite reuses, a target to belong to.

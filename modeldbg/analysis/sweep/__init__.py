"""One comparison over many inputs. Every input is screened, in any process; causes are looked for on the worst few."""

import com.yahoo.labs.samoa.instances.Instance;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.util.ArrayDeque;
import java.util.Arrays;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/**
 * Answers "FILE LEARNER DELAY FLOOR" with the accuracy over all rows and over those after the first label, and the
 * log loss of probabilities raised to FLOOR.
 */
public class MoaQuality {
    public static void main(String[] args) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        BufferedReader questions = new BufferedReader(new InputStreamReader(System.in));
        for (String line; (line = questions.readLine()) != null; ) {
            String[] words = line.split("\t");
            int delay = Integer.parseInt(words[2]);
            double floor = Double.parseDouble(words[3]), right = 0, guessed = 0, loss = 0, rows = 0;
            ArffFileStream stream = new ArffFileStream(words[0], -1);
            stream.prepareForUse();
            Classifier learner = (Classifier) ClassOption.cliStringToObject(words[1], Classifier.class, null);
            learner.prepareForUse();
            learner.setModelContext(stream.getHeader());
            ArrayDeque<Instance> waiting = new ArrayDeque<>();
            for (; stream.hasMoreInstances(); rows++) {
                Instance row = stream.nextInstance().getData();
                double[] votes = learner.getVotesForInstance(row);
                int label = (int) row.classValue();
                double share = label < votes.length ? votes[label] / Arrays.stream(votes).sum() : 0;
                right += Utils.maxIndex(votes) == label ? 1 : 0;
                guessed = rows <= delay ? right : guessed;
                loss -= Math.log(share > floor ? share : floor);
                waiting.add(row);
                if (waiting.size() > delay) {
                    learner.trainOnInstance(waiting.remove());
                }
            }
            answers.println("{\"accuracy\":" + 100 * right / rows + ",\"log_loss\":" + loss / rows
                + ",\"accuracy_from_first_label\":" + 100 * (right - guessed) / (rows - delay - 1) + "}");
        }
    }
}

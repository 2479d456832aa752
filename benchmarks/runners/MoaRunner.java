import com.yahoo.labs.samoa.instances.Instance;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.io.PrintStream;
import java.lang.management.ManagementFactory;
import java.util.ArrayList;
import java.util.List;
import moa.classifiers.Classifier;
import moa.core.Utils;
import moa.options.ClassOption;
import moa.streams.ArffFileStream;

/** Answers "load FILE ROWS" and "run LEARNER ROWS": test-then-train over rows that are already in memory. */
public class MoaRunner {
    public static void main(String[] args) throws Exception {
        PrintStream answers = System.out;
        System.setOut(System.err);
        BufferedReader questions = new BufferedReader(new InputStreamReader(System.in));
        ArffFileStream stream = null;
        List<Instance> rows = new ArrayList<>();
        for (String line; (line = questions.readLine()) != null; ) {
            String[] words = line.split("\t");
            int count = Integer.parseInt(words[2]);
            if (words[0].equals("load")) {
                stream = new ArffFileStream(words[1], -1);
                stream.prepareForUse();
                rows.clear();
                while (rows.size() < count && stream.hasMoreInstances()) {
                    rows.add(stream.nextInstance().getData());
                }
                answers.println(rows.size());
                continue;
            }
            Classifier learner = (Classifier) ClassOption.cliStringToObject(words[1], Classifier.class, null);
            learner.prepareForUse();
            learner.setModelContext(stream.getHeader());
            System.gc();
            int right = 0;
            long cpu = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime(), wall = System.nanoTime();
            for (Instance row : rows.subList(0, count)) {
                right += Utils.maxIndex(learner.getVotesForInstance(row)) == (int) row.classValue() ? 1 : 0;
                learner.trainOnInstance(row);
            }
            wall = System.nanoTime() - wall;
            cpu = ManagementFactory.getThreadMXBean().getCurrentThreadCpuTime() - cpu;
            answers.println("{\"wall\":" + wall / 1e9 + ",\"cpu\":" + cpu / 1e9 + ",\"right\":" + right + "}");
        }
    }
}
